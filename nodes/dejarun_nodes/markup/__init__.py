"""XML and feeds, in the shapes that n8n gives them."""
