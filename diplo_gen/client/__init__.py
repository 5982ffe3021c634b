"""What a learner talks to `diplo-gen serve` with."""
