"""Links, their routing and their loads."""
