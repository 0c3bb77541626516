"""What runs on the device. The names below are the public ones."""

from agentx.runtime.agent import Agent, load
from agentx.runtime.plans import Plan, Stats

__all__ = ["Agent", "Plan", "Stats", "load"]
