"""The Streamlit app. It shows what the rest of the package computes, and holds no science."""
