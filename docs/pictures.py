"""Takes the README's picture from the real app: `python -m docs.pictures`."""

import io
import tempfile
from pathlib import Path

from PIL import Image

from tests.browser.driver import Server, chromium, open_page, settled

with tempfile.TemporaryDirectory() as home, Server(home) as server, chromium() as browser:
    page, frames = open_page(browser, f"{server.url}/?step=0"), []
    page.locator(".heatmap image").first.wait_for()
    page.get_by_role("button", name="No thanks").click()
    settled(page)
    for _ in range(page.locator(".column").count()):
        page.wait_for_timeout(400)
        frames.append(Image.open(io.BytesIO(page.screenshot())).convert("RGB"))
        page.keyboard.press("ArrowRight")
    frames = frames[3:] + frames[:3]  # where animation is off, the first frame is all that is seen
    frames[0].save(
        Path(__file__).with_name("explorer.webp"), save_all=True, append_images=frames[1:], duration=1100, quality=85
    )
