"""`diplo-gen check`: tries a model on the boards and requests that a run would bring."""
