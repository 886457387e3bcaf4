"""The intermediate representation: typed SSA with structured control flow and explicit memory."""
