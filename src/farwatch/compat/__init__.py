"""farwatch's rates in other libraries' clothes."""
