"""Explain what a pretrained image encoder knows about an outcome. It needs `pip install transformers`.

The images are scikit-learn's handwritten digits, and their survival times are simulated.
"""

import torch
from transformers import AutoModel

import anchormap as am

table, images = am.datasets.survival_digits()
table, images = table[:600], images[:600]

encoder = AutoModel.from_pretrained("facebook/dinov2-small").eval()
pixels = torch.nn.functional.interpolate(torch.tensor(images[:, None] / 16).float(), size=56, mode="bilinear")
with torch.no_grad():
    embedding = torch.cat([encoder(batch.expand(-1, 3, -1, -1) * 4 - 2).pooler_output for batch in pixels.split(100)])

model = am.from_arrays(torch.nn.functional.normalize(embedding))
result = am.explain(table, time="time", event="event", model=model, images=images, group="digit", clusters="none")
print(result)
print(am.save(result, "out/pretrained"))
