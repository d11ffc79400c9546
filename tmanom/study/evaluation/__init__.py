"""Our methods and simple baselines, compared on incidents at an equal alarm budget."""
