"""Parts of a pretrained timm network, which inherit its weights."""
