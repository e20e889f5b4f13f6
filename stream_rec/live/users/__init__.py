"""What is done to one user besides adding events: statements, log-ins, erasure, retraction and export."""
