"""The hparams, and the errors that users see."""
