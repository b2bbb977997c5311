"""Large captured containers: pickled once, shared through memory, and kept between actions."""
