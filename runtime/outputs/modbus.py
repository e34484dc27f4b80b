"""The Modbus TCP server, through which a PLC reads and writes each camera's registers."""

from __future__ import annotations

import asyncio
import logging
import os
import socket
import threading
from collections.abc import Sequence
from dataclasses import dataclass
from ipaddress import IPv4Network, IPv6Network, ip_address

from pymodbus.constants import ExcCodes
from pymodbus.server import ModbusTcpServer
from pymodbus.server.requesthandler import ServerRequestHandler
from pymodbus.simulator import DataType, SimData, SimDevice

from ...toolkit.common.errors import FewsightError
from ...toolkit.common.progress import log
from ..events.steps import Step
from .interface import Output
from .plc_registers import WRITABLE, CameraRegisters, PlcCamera, Register

BLOCK = 100  # A camera's addresses begin at its place in the site file, times this.
_COIL_FUNCTIONS = (1, 5, 15)
_REGISTER_FUNCTIONS = (3, 4, 6, 16, 23)
_MAX_NAMED_CLIENTS = 100


@dataclass(frozen=True)
class ModbusSettings:
    host: str = "127.0.0.1"
    port: int = 502
    allow: Sequence[IPv4Network | IPv6Network] = ()  # With none, only loopback is allowed.

    def allows(self, client: str) -> bool:
        address = ip_address(client)
        return any(address in net for net in self.allow) if self.allow else address.is_loopback


class ModbusOutput(Output):
    name = "PLC results"

    def __init__(self, settings: ModbusSettings, cameras: Sequence[PlcCamera]) -> None:
        self._blocks = {camera.name: CameraRegisters(camera) for camera in cameras}
        logging.getLogger("pymodbus").setLevel(logging.CRITICAL)  # It logs each bad request.
        self._loop = asyncio.new_event_loop()
        try:
            self._server = self._loop.run_until_complete(self._listen(settings))
        except BaseException:
            self._loop.close()
            raise
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        log.info("Modbus listens on %s, port %d.", settings.host, settings.port)

    def send(self, step: Step, is_live: bool) -> None:
        self._blocks[step.camera].add(step)

    def close(self) -> None:
        asyncio.run_coroutine_threadsafe(self._server.shutdown(), self._loop).result()  # type: ignore[no-untyped-call]
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()
        self.dropped = sum(block.lost for block in self._blocks.values())

    async def _listen(self, settings: ModbusSettings) -> _Server:
        server = _Server(settings, list(self._blocks.values()))
        try:
            # Its own `listen` would swallow the cause of a failure.
            server.transport = await server.call_create()
        except OSError as error:
            cause = os.strerror(error.errno) if error.errno else "no such address"
            raise FewsightError(
                f"Modbus cannot listen on {settings.host}, port {settings.port}: {cause}.",
                "Choose another modbus.host or modbus.port; a port below 1024 needs privileges.",
            ) from None
        server.is_listener = True
        return server


class _Datastore:
    """Replaces pymodbus's store of values, and answers to every unit id."""

    def __init__(self, blocks: Sequence[CameraRegisters]) -> None:
        self._blocks = blocks

    async def async_getValues(  # noqa: N802
        self, _unit: int, function: int, address: int, count: int = 1
    ) -> list[int] | list[bool] | ExcCodes:
        if fault := self._fault(function, address, count):
            return fault
        if function in _COIL_FUNCTIONS:
            coils = range(address, address + count)
            return [coil % BLOCK == 0 and self._blocks[coil // BLOCK].coil for coil in coils]
        return self._blocks[address // BLOCK].read()[address % BLOCK :][:count]

    async def async_setValues(  # noqa: N802
        self, _unit: int, function: int, address: int, values: list[int] | list[bool]
    ) -> ExcCodes | None:
        if fault := self._fault(function, address, len(values)):
            return fault
        is_coil = function in _COIL_FUNCTIONS
        writes = [
            (self._blocks[place // BLOCK], place % BLOCK, value)
            for place, value in enumerate(values, address)
        ]
        if not all(_is_writable(is_coil, *write) for write in writes):
            return ExcCodes.ILLEGAL_ADDRESS
        for block, offset, value in writes:
            if not is_coil:
                block.write(Register(offset), value)
            elif offset == 0:
                block.set_coil(bool(value))
        return None

    def _fault(self, function: int, address: int, count: int) -> ExcCodes | None:
        if function in _COIL_FUNCTIONS:
            end = BLOCK * len(self._blocks)
        elif function in _REGISTER_FUNCTIONS:
            end = BLOCK * min(address // BLOCK, len(self._blocks) - 1) + len(Register)
        else:
            return ExcCodes.ILLEGAL_FUNCTION
        return ExcCodes.ILLEGAL_ADDRESS if address + count > end else None


def _is_writable(is_coil: bool, block: CameraRegisters, offset: int, value: int) -> bool:
    """Tell whether to take a write. A PLC sends all its outputs, so a 0 may do nothing."""
    if is_coil:
        return not value or (offset == 0 and block.camera.is_triggered)
    if offset == Register.REQUEST:
        return not value or block.camera.is_triggered
    return offset in WRITABLE


class _Server(ModbusTcpServer):
    def __init__(self, settings: ModbusSettings, blocks: Sequence[CameraRegisters]) -> None:
        unused = SimDevice(0, SimData(0, datatype=DataType.REGISTERS))
        super().__init__(unused, address=(settings.host, settings.port))
        self.context = _Datastore(blocks)  # type: ignore[assignment]
        self._settings = settings
        self._refused = set[str]()

    def callback_new_connection(self) -> ServerRequestHandler:
        return _Connection(self, None, None, None)  # type: ignore[no-untyped-call]

    def admits(self, client: str) -> bool:
        if self._settings.allows(client):
            return True
        if client not in self._refused and len(self._refused) < _MAX_NAMED_CLIENTS:
            self._refused.add(client)
            log.warning("Modbus refuses %s, which is not in modbus.allow.", client)
        return False


class _Connection(ServerRequestHandler):
    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        super().connection_made(transport)
        peer = transport.get_extra_info("peername")
        if not (peer and self.server.admits(peer[0])):
            transport.close()  # before anything is read
            return
        # A PLC that is switched off closes nothing, and its connections would pile up.
        transport.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
