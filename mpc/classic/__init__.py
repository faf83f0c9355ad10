"""The 2014 thesis's controller, which plans on the model in `narx`."""
