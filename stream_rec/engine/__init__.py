"""From profiles to lists and models. Arrays in, arrays out, and no I/O."""
