"""Everything on one machine: the embedded servers, the supervisor behind `up`, and the demo."""
