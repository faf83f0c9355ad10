"""Plays a scenario's plant in real time to somebody else's controller.

`session` ticks the `bench`, which a frontend (`modbus`, `opcua` or `wire`) puts on a link.
`pace` times the controller.
"""
