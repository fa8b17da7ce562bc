"""What all estimators share: checks of input, parameters and fitted state."""
