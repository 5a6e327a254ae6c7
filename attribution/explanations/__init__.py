"""What the model was representing: a report's explanations, their themes, and the NLA's rivals."""
