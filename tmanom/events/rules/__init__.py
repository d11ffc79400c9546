"""An operator's own rules: what to mute, what to hold back, and how severe it is."""
