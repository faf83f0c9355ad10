"""The thesis's controller, which plans on the model in `narx`."""
