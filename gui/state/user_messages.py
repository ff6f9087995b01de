"""What the window tells its user: alarms, refusals, news, and the log of them all."""

from datetime import datetime


class UserMessages:
    def __init__(self) -> None:
        self.alarms: list[str] = []
        """Those that have not been acknowledged."""
        self.problem = ""
        """Why the user's latest request could not be met."""
        self.news = ""
        self.log: list[str] = []

    def complain(self, text: str) -> None:
        self.problem = text

    def alarm(self, text: str) -> None:
        self.alarms.append(text)
        self.add_to_log(f"ALARM  {text}")

    def announce(self, text: str) -> None:
        """News that the log keeps too."""
        self.news = text
        self.add_to_log(text)

    def add_to_log(self, text: str) -> None:
        self.log.append(f"{datetime.now():%H:%M:%S}  {text}")
