"""Games that move in lockstep in this process: `VectorEnv`, and the base of `diplo_gen.env`."""
