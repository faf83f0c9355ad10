"""Devices that do not speak svmpc's protocol: other equipment, and simulations in this process."""
