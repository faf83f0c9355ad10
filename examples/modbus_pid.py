"""A plain PID that knows nothing of svmpc, for `svmpc serve bench.toml --modbus PORT`.

python modbus_pid.py PORT        passes the checks
python modbus_pid.py PORT 0.1    has a tenth of the gain, and is too sluggish
"""

import sys
import time
from contextlib import suppress

from pymodbus import ModbusException
from pymodbus.client import ModbusTcpClient
from simple_pid import PID

PERIOD = 0.02


def control(port, gain=1.0):
    pid = PID(1.5 * gain, 6 * gain, sample_time=None, output_limits=(0, 100))
    client, due = ModbusTcpClient("127.0.0.1", port=port), time.monotonic()
    with client, suppress(ModbusException, OSError):  # until the server ends
        while True:
            words = client.read_input_registers(0, count=2).registers
            speed, setpoint = client.convert_from_registers(words, client.DATATYPE.INT16)
            pid.setpoint = setpoint / 100
            client.write_register(0, round(100 * pid(speed / 100)))
            due += PERIOD
            time.sleep(max(due - time.monotonic(), 0))


if __name__ == "__main__":
    control(int(sys.argv[1]), *map(float, sys.argv[2:]))
