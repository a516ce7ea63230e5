"""For `dashboard.py`: times an alert from the start of its commit until Chromium renders it."""

import time

from msgspec.structs import replace

from tests.support.chromium import launch_chromium

# The second frame begins once the first has been painted.
AWAIT_PAINT_JS = "new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))"


def measure_render_latencies(url, warehouse, event, count=7):
    """Add `count` copies of `event` to `warehouse` while `url` is open. Return each latency."""
    latencies = []
    with launch_chromium() as browser:
        page = browser.new_page()
        page.goto(url)
        page.wait_for_selector(".now-list h1")
        for index in range(count):
            event_id = f"on-screen-{index}"
            time.sleep(0.5 + index / 70)  # varies the phase within the server's polling interval
            start = time.perf_counter()
            new_event = replace(event, id=event_id, topic=event_id, status="open")
            warehouse.journal.record_announced_events([new_event])
            page.wait_for_selector(f".event[data-id={event_id}]", state="attached")
            page.evaluate(AWAIT_PAINT_JS)
            latencies.append(time.perf_counter() - start)
    return latencies
