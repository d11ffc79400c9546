"""From the sources to stored bins, and which of those are finished."""
