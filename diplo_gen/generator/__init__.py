"""Workers and their pools, the throttle, and the aggregators that take their games."""
