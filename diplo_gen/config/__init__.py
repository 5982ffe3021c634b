"""The hparams and the learner's settings."""
