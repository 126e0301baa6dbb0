"""What the keys do, and when the agents move. Nothing here draws."""

from collections.abc import Sequence
from dataclasses import replace

from ...agents.belief_agent import BeliefAgent
from ...agents.evaluation.playthrough import Playthrough
from ...agents.evaluation.record import panels_of
from ...envs.model_env import ModelEnv
from ...envs.rendering.picture import Picture, Scene

# The steps a second through which + and - go.
SPEEDS = (0.5, 1, 2, 4, 8, 15, 30, 60)
# With `--episodes`, the last frame of each stays this long.
_SECONDS_BETWEEN_EPISODES = 1.5
# The keys of the first ten actions, in the keyboard's order.
_ACTION_KEYS = "1234567890"
# For each arrow key: its symbol, and then the names of the actions that it takes.
_ARROW_KEYS = {
    "up": ("↑", "up", "north", "n"),
    "right": ("→", "right", "east", "e", "open-right"),
    "down": ("↓", "down", "south", "s"),
    "left": ("←", "left", "west", "w", "open-left"),
}


class Controls:
    """The viewer's state, which key presses and the clock change.

    Args:
        plays: the playthrough of each panel. One without an agent is the person's.
        episode: the number of the first episode.
        speed: steps a second.
        reveal: whether the true state is shown at first.
        episodes: quit after so many. By default, each episode's end waits for a key.

    Attributes:
        shows_answers: whether the policy's arrows, the action values and the agents' next actions
            are shown. They start hidden if a person plays.
    """

    def __init__(
        self,
        plays: Sequence[Playthrough],
        episode: int = 0,
        speed: float = 4,
        reveal: bool = True,
        episodes: int | None = None,
    ) -> None:
        self.plays = plays
        self.episode = episode
        self.speed = speed
        self.reveal = reveal
        self.paused = self.quit = False
        self.person = next((play for play in plays if play.agent is None), None)
        names = self.person.picture.action_names if self.person else ()
        if self.person and not names:
            raise ValueError(
                f"The keyboard needs Discrete actions, not {plays[0].env.action_space}."
            )
        self.shows_answers = self.person is None
        if self.person:
            planners = (play.agent for play in plays if isinstance(play.agent, BeliefAgent))
            self.person.adviser = next(planners, None)
        self._action_of_key, self._key_names = _key_bindings(names)
        self._selected = 0
        self._episodes_left = episodes
        self._waited = 0.0
        self._restart()

    @property
    def over(self) -> bool:
        """Whether the episode has ended in every panel."""
        return all(play.scene.over for play in self.plays)

    @property
    def awaits_person(self) -> bool:
        """Whether nothing moves until the person at the keyboard chooses an action."""
        return self.person is not None and not self.person.scene.over

    @property
    def can_seek_mistake(self) -> bool:
        """Whether mistakes are being marked, and the episode can go on to the next by itself."""
        is_marking = self.plays[0].scene.mistake_note is not None
        return is_marking and not (self.over or self.awaits_person)

    def panels(self) -> list[tuple[Picture, Scene]]:
        """Return what to draw. The person's panel also shows the keys, and the selected action."""
        panels = panels_of(self.plays, self.reveal)
        if not self.shows_answers:
            panels = [
                (picture, _without_answers(scene, play is self.person))
                for play, (picture, scene) in zip(self.plays, panels, strict=True)
            ]
        if self.person:
            index = self.plays.index(self.person)
            picture, scene = panels[index]
            selected = None if scene.over else self._selected
            pairs = zip(self._key_names, self._available(), strict=True)
            keys = [key if available else "" for key, available in pairs]
            panels[index] = picture, replace(scene, keys=keys, action=selected)
        return panels

    def final_returns(self) -> list[tuple[str, float]]:
        """Return the person's return and then each agent's, by name, once all have finished."""
        if self.person is None or not self.over:
            return []
        others = (play for play in self.plays if play is not self.person)
        agents = [(str(play.label), play.scene.total) for play in others]
        return [("you", self.person.scene.total), *agents]

    def key_help(self) -> tuple[dict[str, str], str]:
        """Return the meaning of each key that is worth listing now, and a few words of status."""
        keys = {"Space": "play" if self.paused else "pause", ".": "step"}
        keys["+ \N{MINUS SIGN}"] = "speed"
        status = "paused" if self.paused else f"{self.speed:g} steps/s"
        if self.over:
            keys = {}
            status = "finished"
        elif self.awaits_person:
            keys = {"Tab": "select", "Enter": "take it"}
            status = "your move"
        if self.can_seek_mistake:
            keys["M"] = "next mistake"
        if self.person:
            keys["A"] = "hide answers" if self.shows_answers else "show answers"
        keys |= {"R": "replay", "N": "next episode"}
        keys |= {"H": "hide state" if self.reveal else "show state", "Q": "quit"}
        return keys, f"episode {self.episode}, {status}"

    def press(self, key: str) -> None:
        """Act on `key`, which is a character, or pygame's name for a key that types none."""
        if self.awaits_person and self._press_for_person(key):
            return
        match key:
            case "space" | "n" if self.over or key == "n":
                self.episode += 1
                self._restart()
            case "space":
                self.paused = not self.paused
            case "." | "right" if not self.awaits_person:
                self.paused = True
                self._step()
            case "m" if self.can_seek_mistake:
                self.paused = True
                self._step()
                while not (self.over or self._shows_mistake()):
                    self._step()
            case "+" | "=":
                self.speed = next((s for s in SPEEDS if s > self.speed), SPEEDS[-1])
            case "-":
                self.speed = next((s for s in SPEEDS[::-1] if s < self.speed), self.speed)
            case "r":
                self._restart()
            case "h":
                self.reveal = not self.reveal
            case "a" if self.person:
                self.shows_answers = not self.shows_answers
            case "q" | "escape":
                self.quit = True

    def _shows_mistake(self) -> bool:
        notes = (play.scene.mistake_note for play in self.plays if not play.scene.over)
        return any(note and note.is_mistake for note in notes)

    def _press_for_person(self, key: str) -> bool:
        """Take or select the person's action, and return whether the key was one for that."""
        action_of_key = {"return": self._selected, "enter": self._selected, **self._action_of_key}
        shifts = {"tab": 1, "shift tab": -1, "right": 1, "left": -1}
        if key in action_of_key:
            if self._available()[action_of_key[key]]:
                self._selected = action_of_key[key]
                self._step(action_of_key[key])
        elif key in shifts:
            self._selected = (self._selected + shifts[key]) % len(self._key_names)
        return key in action_of_key or key in shifts

    def _available(self) -> list[bool]:
        """Which actions the person may take now. The keys of the others do nothing."""
        assert self.person is not None
        env = self.person.env
        inner = self.person.env.unwrapped
        if isinstance(inner, ModelEnv) and inner.action_space == env.action_space:
            return list(inner.action_masks())
        return [True] * len(self._key_names)

    def tick(self, seconds: float) -> bool:
        """Let `seconds` pass, and return whether there is anything new to draw."""
        if self.paused or self.awaits_person or (self.over and self._episodes_left is None):
            return False
        self._waited += seconds
        interval = _SECONDS_BETWEEN_EPISODES if self.over else 1 / self.speed
        if self._waited < interval:
            return False
        # After a slow decision, go on at the usual pace instead of rushing to catch up.
        self._waited = min(self._waited - interval, interval / 2)
        if not self.over:
            self._step()
        elif self._episodes_left is not None and self._episodes_left > 1:
            self._episodes_left -= 1
            self.press("n")
        else:
            self.quit = True
        return True

    def _step(self, choice: int | None = None) -> None:
        for play in self.plays:
            play.step(choice if play is self.person else None)

    def _restart(self) -> None:
        self._waited = 0.0
        for play in self.plays:
            play.reset(self.episode)


def _without_answers(scene: Scene, is_persons: bool) -> Scene:
    """Return `scene` without whatever would tell a person which action is best."""
    insight = scene.insight._replace(action_values=None, probabilities=None)
    note = scene.mistake_note
    # A person's note is about the last move, but an agent's names the best action to take now.
    if note and note.is_mistake and not is_persons:
        note = note._replace(text="Its next action is a mistake")
    return replace(scene, insight=insight, action=None, shows_policy=False, mistake_note=note)


def _key_bindings(names: Sequence[str]) -> tuple[dict[str, int], list[str]]:
    """Return the action of each key, and the key to show for each of the actions' names."""
    action_of_key = dict(zip(_ACTION_KEYS, range(len(names)), strict=False))
    shown = [*_ACTION_KEYS, *[""] * len(names)][: len(names)]
    for key, (symbol, *words) in _ARROW_KEYS.items():
        for action in (action for action, name in enumerate(names) if name.lower() in words):
            action_of_key[key] = action
            shown[action] = symbol
    return action_of_key, shown
