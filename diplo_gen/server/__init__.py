"""`diplo-gen serve`: its state, and the gRPC services that read and steer it."""
