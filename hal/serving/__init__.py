"""Makes a device on the wire of a simulation or an instrument."""
