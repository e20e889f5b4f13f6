"""Feed a log through real processes while breaking them, and compare the result with an undisturbed run."""
