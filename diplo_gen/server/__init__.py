"""The gRPC services of `serve` and their clients, and its HTTP routes."""
