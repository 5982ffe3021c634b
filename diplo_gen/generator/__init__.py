"""Workers, pools, the throttle and the aggregator."""
