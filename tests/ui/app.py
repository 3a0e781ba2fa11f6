"""The app without a browser."""

from streamlit.testing.v1 import AppTest

from seqviz import paths
from seqviz.player.packing import unpack
from seqviz.runs.pool import Pool
from seqviz.runs.worker import carry_out
from seqviz.runs.workspace import Workspace
from seqviz.training.cache import Cache


class IdlePool(Pool):
    """Starts no worker. Its runs wait until a test has them carried out."""

    def warm(self, count=1):
        pass

    def finish(self):
        jobs, self._waiting = self._waiting, []
        carry_out([run for job in jobs for run in job], Cache())


def visit(page, workspace=None, **link):
    """A new tab on a link."""
    app = AppTest.from_file(str(paths.APP / "app.py"), default_timeout=120)
    app.session_state["workspace"] = workspace or Workspace()
    app.query_params.update(link)
    return sound(app.switch_page(f"pages/{page}.py").run() if page != "explore" else app.run())


def sound(app):
    assert not app.exception, app.exception[0].message + "\n" + "\n".join(app.exception[0].stack_trace)
    assert not app.error, app.error[0].value
    return app


def view_of(app):
    return app.session_state["tab"].view


def labelled(widgets, label):
    [widget] = [widget for widget in widgets if widget.label == label]
    return widget


def told(app):
    """All the words on the page, without Markdown's escapes."""
    elements = [*app.markdown, *app.caption, *app.info, *app.warning, *app.error, *app.toast]
    return " ".join(element.value for element in elements).replace("\\", "").replace("\u2060", "")


def drawn(app):
    [player] = [each.proto for each in app.get("bidi_component") if each.proto.component_name == "player"]
    return unpack(player.bytes)["models"]
