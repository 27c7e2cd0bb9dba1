"""What the workbench and the report share: colours, script, and an episode as a conversation."""
