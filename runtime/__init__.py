"""What runs on the device. The names below are the public ones."""

from agentx.runtime.agent import Agent, load
from agentx.runtime.chat import Chat
from agentx.runtime.live.marks import destructive, read_only
from agentx.runtime.live.toolbox import Toolbox
from agentx.runtime.plans import Plan, Stats
from agentx.runtime.steps import Run, Step

__all__ = ["Agent", "Chat", "Plan", "Run", "Stats", "Step", "Toolbox", "destructive", "load", "read_only"]
