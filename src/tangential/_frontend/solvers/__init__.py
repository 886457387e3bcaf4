"""What adaptive solvers need of the compiler: tracing the user's function once, and rewriting its IR."""
