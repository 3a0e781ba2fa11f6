"""Thirty visitors change sentences while three of them train, on a class server on loopback.

Each visitor is a WebSocket that sends what a browser sends. Thirty real browsers would measure themselves.
"""

import asyncio
import random
import tempfile
import time
from pathlib import Path
from statistics import median, quantiles
from typing import Any

import psutil
from streamlit.proto.BackMsg_pb2 import BackMsg
from streamlit.proto.ForwardMsg_pb2 import ForwardMsg
from streamlit.proto.WidgetStates_pb2 import WidgetState
from websockets.asyncio.client import connect

from benchmarks.stepping import sentence
from benchmarks.timing import heading, row
from seqviz.player.packing import unpack
from tests.browser.driver import SEQVIZ, Server

VISITORS, TRAINING, SENTENCES = 30, 3, 1_000
PAUSE = (1.0, 5.0)  # seconds between an answer and a visitor's next sentence


class Visitor:
    def __init__(self, socket: Any) -> None:
        self.socket, self.turn = socket, asyncio.Lock()
        self.widgets: dict[str, str] = {}
        self.cached: set[str] = set()
        self.timers: dict[str, float] = {}  # the fragments that the page asked to have rerun, and how often
        self.text, self.problems, self.page = "", list[str](), ""

    async def rerun(self, *states: WidgetState, fragment: str = "") -> bytes:
        """The player's data in the answer."""
        message, drawn = BackMsg(), b""
        state = message.rerun_script
        state.fragment_id, state.is_auto_rerun, state.page_script_hash = fragment, bool(fragment), self.page
        state.cached_message_hashes.extend(self.cached)
        state.widget_states.widgets.extend(
            [*states, *([WidgetState(id=self.widgets["box"], string_value=self.text)] if self.text else [])]
        )
        async with self.turn:
            if fragment and fragment not in self.timers:
                return b""
            await self.socket.send(message.SerializeToString())
            async for raw in self.socket:
                answer = ForwardMsg.FromString(raw)
                element = answer.delta.new_element
                if answer.metadata.cacheable and element.bidi_component.component_name == "vega":
                    self.cached.add(answer.hash)
                drawn = element.bidi_component.bytes or drawn
                for widget in (element.text_input, element.button):
                    self.widgets[widget.id.split("-", 2)[-1].rstrip("-0123")] = widget.id
                if element.HasField("exception") or element.HasField("alert"):
                    self.problems.append(element.exception.message or element.alert.body)
                if answer.HasField("navigation"):  # the whole script ran, so the timers start anew
                    self.page, self.timers = answer.navigation.page_script_hash, {}
                if answer.HasField("auto_rerun"):
                    self.timers[answer.auto_rerun.fragment_id] = answer.auto_rerun.interval
                if answer.HasField("script_finished") and answer.script_finished != ForwardMsg.FINISHED_EARLY_FOR_RERUN:
                    break
        return drawn

    async def keep_training(self, trained: list[int]) -> None:
        while True:
            await self.rerun(WidgetState(id=self.widgets["retrain"], trigger_value=True))
            while self.timers:
                await asyncio.sleep(min(self.timers.values()))
                for fragment in list(self.timers):
                    await self.rerun(fragment=fragment)
            trained.append(1)


async def load(server: Server) -> None:
    texts = [sentence(random.Random(n).randint(5, 30), n) for n in range(SENTENCES)]
    waits, memory, problems, trained = list[float](), list[float](), list[str](), list[int]()
    process, opened = psutil.Process(server.process.pid), asyncio.Barrier(VISITORS)

    async def visit(number: int) -> None:
        rng = random.Random(number)
        async with connect(f"ws://127.0.0.1:{server.port}/_stcore/stream", max_size=None, proxy=None) as socket:
            visitor = Visitor(socket)
            await visitor.rerun()
            await opened.wait()
            training = asyncio.create_task(visitor.keep_training(trained)) if number < TRAINING else None
            while texts:
                visitor.text = texts.pop()
                await asyncio.sleep(rng.uniform(*PAUSE))
                began = time.perf_counter()
                drawn = await visitor.rerun()
                waits.append(time.perf_counter() - began)
                memory.append(process.memory_info().rss / 1e6)
                if not training and (not drawn or unpack(drawn)["labels"] != visitor.text.split()):
                    problems.append("the answer did not hold the sentence")
            if training:
                training.cancel()
            problems.extend(visitor.problems)

    await asyncio.wait_for(asyncio.gather(*map(visit, range(VISITORS))), 600)
    heading("Sentences", "Models trained", "Errors", "Median, s", "95% within, s", "Server MB after each fifth")
    fifths = ", ".join(
        f"{median(memory[end - 50 : end]):.0f}" for end in range(SENTENCES // 5, SENTENCES + 1, SENTENCES // 5)
    )
    row(len(waits), len(trained), len(problems), median(waits), quantiles(waits, n=20)[-1], fifths)
    print(*set(problems), sep="\n")


if __name__ == "__main__":
    command = (SEQVIZ[0], "class", "--port={port}", "--address=127.0.0.1")
    with tempfile.TemporaryDirectory() as folder, Server(Path(folder), command=command) as running:
        asyncio.run(load(running))
