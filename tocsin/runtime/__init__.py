"""Process set-up: Java, gensim, TensorFlow, logging and signal handling."""
