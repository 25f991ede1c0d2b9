"""Writes and reads files of points, independently of the trainer."""

import struct

import h5py
import numpy as np

PLY_TYPES = {
    "char": "i1",
    "uchar": "u1",
    "short": "i2",
    "ushort": "u2",
    "int": "i4",
    "uint": "u4",
    "float": "f4",
    "double": "f8",
}


def on_sphere(seed, count):
    points = np.random.default_rng(seed).normal(size=(count, 3))
    return (points / np.linalg.norm(points, axis=1, keepdims=True)).astype(np.float32)


def as_text(rows):
    return "".join(" ".join(map(repr, row)) + "\n" for row in np.asarray(rows, float).tolist()).encode()


def pcd(points, data="binary"):
    """With a field before the coordinates, and one of three values between them."""
    fields = [("label", "u2"), ("x", "f4"), ("y", "f8"), ("normal", "f4", 3), ("z", "f4")]
    records = np.zeros(len(points), fields)
    records["label"], (records["x"], records["y"], records["z"]) = 7, points.T
    header = "# .PCD v0.7\nVERSION 0.7\nFIELDS label x y normal z\nSIZE 2 4 8 4 4\nTYPE U F F F F\nCOUNT 1 1 1 3 1\n"
    header += f"WIDTH {len(points)}\nHEIGHT 1\nVIEWPOINT 0 0 0 1 0 0 0\nPOINTS {len(points)}\nDATA {data}\n"
    columns = [records[field[0]] for field in fields]
    if data == "binary_compressed":
        import imagecodecs  # GPU nodes need not have it.

        plain = b"".join(column.tobytes() for column in columns)
        packed = imagecodecs.lzf_encode(plain)
        return header.encode() + struct.pack("<II", len(packed), len(plain)) + packed
    return header.encode() + (as_text(np.column_stack(columns)) if data == "ascii" else records.tobytes())


def ply(points, faces=(), form="binary_little_endian"):
    header = f"ply\nformat {form} 1.0\ncomment a test\nelement vertex {len(points)}\n"
    header += "property double x\nproperty uchar red\nproperty float z\nproperty float y\n"
    header += f"element face {len(faces)}\nproperty list uchar int vertex_indices\nend_header\n"
    rows = [("dBff", (x, 9, z, y)) for x, y, z in points.tolist()]
    rows += [(f"B{len(face)}i", (len(face), *face)) for face in faces]
    if form == "ascii":
        return (header + "".join(" ".join(map(repr, values)) + "\n" for _, values in rows)).encode()
    return header.encode() + b"".join(struct.pack("><"["little" in form] + types, *values) for types, values in rows)


def write_cloud(path, points):
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".npy":
        np.save(path, points)
    elif path.suffix == ".h5":
        with h5py.File(path, "w") as file:
            file["data"] = points
    else:
        path.write_bytes({".pcd": pcd, ".ply": ply}.get(path.suffix, as_text)(points))
    return path


def read_pcd(data):
    header = {}
    while "DATA" not in header:
        line, data = data.split(b"\n", 1)
        key, *values = line.decode().split()
        header[key] = values
    names, count = header["FIELDS"], int(header["POINTS"][0])
    types = zip(header["TYPE"], header["SIZE"], header.get("COUNT", "1" * len(names)), strict=True)
    record = np.dtype([(f"f{i}", kind.lower() + size, (int(each),)) for i, (kind, size, each) in enumerate(types)])
    axes = [f"f{names.index(axis)}" for axis in "xyz"]
    if header["DATA"] == ["ascii"]:
        return np.loadtxt(data.decode().splitlines(), usecols=[names.index(axis) for axis in "xyz"])
    if header["DATA"] == ["binary"]:
        return np.hstack([np.frombuffer(data, record, count)[axis] for axis in axes])
    import imagecodecs

    packed, size = struct.unpack_from("<II", data)
    data = imagecodecs.lzf_decode(data[8 : 8 + packed], out=size)
    return np.hstack([np.frombuffer(data, record[axis], count, record.fields[axis][1] * count) for axis in axes])


def read_ply(data):
    header, body = data.split(b"end_header", 1)
    body = body.split(b"\n", 1)[1]
    words, place = iter(body.split()), 0

    def take(kind):
        nonlocal place
        if b"format ascii" in header:
            return float(next(words))
        value = np.frombuffer(body, PLY_TYPES.get(kind, kind), 1, place)
        place += value.nbytes
        return value.item()

    elements = {}
    for section in header.decode().split("\nelement ")[1:]:
        (name, count), *lines = (line.split() for line in section.strip().splitlines())
        properties = [line[1:] for line in lines if line[0] == "property"]
        elements[name] = [
            {p[-1]: [take(p[2]) for _ in range(int(take(p[1])))] if p[0] == "list" else take(p[0]) for p in properties}
            for _ in range(int(count))
        ]
    faces = [face.get("vertex_indices", face.get("vertex_index")) for face in elements.get("face", [])]
    return np.array([[vertex[axis] for axis in "xyz"] for vertex in elements["vertex"]]), sum(
        len(face) - 2 for face in faces
    )


def read_geometry(path):
    """The points, and the number of triangles."""
    if path.suffix == ".ply":
        return read_ply(path.read_bytes())
    if path.suffix == ".pcd":
        return read_pcd(path.read_bytes()), 0
    if path.suffix == ".off":
        (count, *_), *rows = (line.split() for line in path.read_text()[3:].strip().splitlines())
        return np.array(rows[: int(count)], float), sum(int(row[0]) - 2 for row in rows[int(count) :])
    if path.suffix == ".obj":
        rows = [line.split() for line in path.read_text().splitlines() if line.strip()]
        return np.array([row[1:4] for row in rows if row[0] == "v"], float), sum(
            len(row) - 3 for row in rows if row[0] == "f"
        )
    return np.load(path) if path.suffix == ".npy" else np.loadtxt(path), 0
