"""Whole programs as PyTorch's courses write them. Only the imports are minidl's."""

import numpy as np
from PIL import Image, ImageDraw

import minidl as torch
import minidl.nn as nn
import minidl.nn.functional as F
import minidl.optim as optim
import minidl.vision as torchvision
from minidl.utils.data import DataLoader, Subset, random_split
from minidl.vision import datasets, transforms
from minidl.vision.transforms import v2


def accuracy(model, loader):
    model.eval()
    correct = 0
    with torch.no_grad():
        for images, labels in loader:
            _, predicted = torch.max(model(images).data, 1)
            correct += (predicted == labels).sum().item()
    return correct / len(loader.dataset)


def test_a_cnn_on_fashion_mnist(fashion_root, monkeypatch):
    monkeypatch.setattr(datasets.FashionMNIST, "mirrors", [])  # the files are there already
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    plain = [transforms.ToTensor(), transforms.Normalize((0.286,), (0.353,))]
    augment = [transforms.RandomCrop(28, padding=1), transforms.RandomHorizontalFlip()]
    train_set = datasets.FashionMNIST(
        root=fashion_root, train=True, download=True, transform=transforms.Compose(augment + plain)
    )
    test_set = datasets.FashionMNIST(fashion_root, train=False, transform=transforms.Compose(plain))
    train_loader = DataLoader(
        Subset(train_set, range(4800)), batch_size=64, shuffle=True, num_workers=2, pin_memory=True
    )

    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.conv1 = nn.Conv2d(1, 8, 5)
            self.conv2 = nn.Conv2d(8, 16, 5)
            self.fc = nn.Linear(16 * 4 * 4, len(train_set.classes))

        def forward(self, x):
            x = F.max_pool2d(F.relu(self.conv1(x)), 2)
            x = F.max_pool2d(F.relu(self.conv2(x)), 2)
            return F.log_softmax(self.fc(x.view(x.size(0), -1)), dim=1)

    model = Net().to(device)
    optimizer = optim.Adam(model.parameters(), lr=0.01)
    for data, target in train_loader:
        data, target = data.to(device), target.to(device)
        optimizer.zero_grad()
        F.nll_loss(model(data), target).backward()
        optimizer.step()

    assert accuracy(model, DataLoader(Subset(test_set, range(1000)), batch_size=250)) > 0.7
    torchvision.utils.save_image(data[:16], fashion_root / "batch.png", nrow=4, normalize=True)
    assert Image.open(fashion_root / "batch.png").size == (122, 122)


def draw_photos(root):
    """Upright and flat bars, in mixed sizes, modes and formats, among stray files."""
    random = np.random.default_rng(0)
    forms = [("RGB", "JPG"), ("L", "jpeg"), ("RGBA", "PNG"), ("P", "gif"), ("CMYK", "jpg")]
    for name in ("flat", "upright"):
        (root / name).mkdir()
        (root / name / ".DS_Store").write_bytes(b"\0")
        (root / name / "notes.txt").write_text("from the holiday")
        for number in range(40):
            width, height = random.integers(40, 90, 2).tolist()
            image = Image.fromarray(random.integers(0, 120, (height, width, 3), np.uint8))
            x, y = random.uniform(0.35, 0.65, 2) * (width, height)
            ends = (0, y, width, y) if name == "flat" else (x, 0, x, height)
            ImageDraw.Draw(image).line(ends, tuple(random.integers(170, 256, 3)), width=8)
            mode, extension = forms[number % len(forms)]
            image.convert(mode).save(root / name / f"IMG_{number}.{extension}")


def test_a_classifier_on_a_folder_of_photos(tmp_path):
    draw_photos(tmp_path)
    transform = v2.Compose([
        v2.ToImage(),
        v2.RandomResizedCrop(size=(16, 16), scale=(0.7, 1.0), antialias=True),
        v2.RandomHorizontalFlip(p=0.5),
        v2.ToDtype(torch.float32, scale=True),
        v2.Normalize(mean=[0.485, 0.456, 0.406], std=[0.229, 0.224, 0.225]),
    ])  # fmt: skip
    photos = datasets.ImageFolder(tmp_path, transform=transform)
    train_set, val_set = random_split(photos, [0.75, 0.25], torch.Generator().manual_seed(42))
    model = nn.Sequential(
        nn.Conv2d(3, 8, 3), nn.ReLU(), nn.AdaptiveAvgPool2d(4), nn.Flatten(), nn.Linear(128, 2)
    )
    criterion = nn.CrossEntropyLoss()
    optimizer = optim.SGD(model.parameters(), lr=0.05, momentum=0.9)
    for _ in range(5):
        for inputs, labels in DataLoader(train_set, batch_size=10, shuffle=True):
            optimizer.zero_grad()
            criterion(model(inputs), labels).backward()
            optimizer.step()

    assert (photos.classes, len(photos)) == (["flat", "upright"], 80)
    assert accuracy(model, DataLoader(val_set, batch_size=8)) >= 0.9
