"""The operators, such as `gradient`: what they differentiate, and where tangents enter and leave."""
