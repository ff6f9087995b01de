"""Logs how near the acquisition loop has come to leaving the board without outputs."""

import time

from rigctl.core.logs import log

_LOG_EVERY_S = 60


class LoopTiming:
    def __init__(self, lead_ms: int, *, is_real_time: bool) -> None:
        self._lead_ms, self._is_real_time = lead_ms, is_real_time
        self._logged_at = self._read_at = time.perf_counter()
        self._longest_gap_s, self._n_reads = 0.0, 0

    def clock_started(self) -> None:
        self._read_at = time.perf_counter()

    def block_read(self) -> None:
        now = time.perf_counter()
        self._longest_gap_s = max(self._longest_gap_s, now - self._read_at)
        self._read_at = now
        self._n_reads += 1
        if now - self._logged_at >= _LOG_EVERY_S:
            self.write_to_log()

    def write_to_log(self) -> None:
        if not self._is_real_time:  # a stepped clock waits for the loop, however late that is
            return
        log.info(
            "%d reads, at most %.1f ms apart; the outputs are queued %d ms ahead",
            self._n_reads,
            1000 * self._longest_gap_s,
            self._lead_ms,
        )
        self._logged_at = time.perf_counter()
        self._longest_gap_s, self._n_reads = 0.0, 0
