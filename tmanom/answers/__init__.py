"""What the people on call have answered: silences and marks."""
