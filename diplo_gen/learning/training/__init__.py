"""The bundled learner, and what `diplo-gen train` runs around it."""
