"""Estimates of tokens, for requests that no provider counted and for the items of any request.

A transcript lacks part of what was sent, such as the tool schemas. So the ruler learns from how much the
count grew with each addition, and takes the rest of a count for overhead that it cannot explain.
"""

_PRIOR_TOKENS, _PRIOR_WEIGHT = 500, 2_000


class Ruler:
    def __init__(self) -> None:
        self._grown_tokens, self._grown_weight = _PRIOR_TOKENS, _PRIOR_WEIGHT
        self._last_tokens = self._last_weight = 0
        self.density = _PRIOR_TOKENS / _PRIOR_WEIGHT
        """The tokens for each unit of weight that was added."""

    def learn(self, tokens: int, weight: int, only_grew: bool) -> None:
        more_tokens, more_weight = tokens - self._last_tokens, weight - self._last_weight
        if only_grew and more_tokens > 0 and more_weight > 0:
            self._grown_tokens += more_tokens if more_tokens < 2 * more_weight else 2 * more_weight
            self._grown_weight += more_weight
            self.density = self._grown_tokens / self._grown_weight
        self._last_tokens, self._last_weight = tokens, weight

    def estimate(self, weight: int) -> int:
        density = self.density
        if weight < self._last_weight:
            density = min(density, self._last_tokens / self._last_weight)
        return round(self._last_tokens + (weight - self._last_weight) * density)
