"""What the figures in any report take for granted."""

SAMPLE = (
    "The cases are an independent sample of the people that the decisions will reach. If that "
    "population or its behaviour changes, the figures no longer apply."
)
OUTCOMES = (
    "The recorded outcome is true, and was measured alike in every group. If it is only seen for "
    "people whom earlier decisions approved, the figures describe only people like them."
)
SCOPE = (
    "Only the groups named here are compared. Equal rates do not show that each person was treated "
    "fairly, and a gap does not show its cause or settle a question of law."
)
