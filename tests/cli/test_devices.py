"""vkmoe devices, and the choice of a device and its features."""

from program import ProgramTest


class DevicesTest(ProgramTest):
    def usable(self, *options):
        return next(item for item in self.json("devices", *options)["devices"] if item["kernels"])

    def test_text_and_json_agree(self):
        device, text = self.usable(), self.vkmoe("devices").stdout
        self.assertIn(f"{device['index']}: {device['name']}", text)
        self.assertIn(device["kernels"]["few_tokens"], text)
        self.assertIn(device["kernels"]["many_tokens"], text)
        self.assertGreater(device["memory_bytes"], 0)
        self.assertIsNone(device["problem"])

    def test_disabled_features_are_explained(self):
        options = ["--disable", "matrix,subgroups", "--disable", "float16,int8-dot"]
        kernels, text = self.usable(*options)["kernels"], self.vkmoe("devices", *options).stdout
        self.assertEqual(kernels["few_tokens"], "matvec-f32")
        self.assertEqual(kernels["many_tokens"], "tiles-f32")
        self.assertEqual(kernels["subgroup_size"], 0)
        for key in "why_no_matrix", "why_no_float16", "why_no_subgroups":
            self.assertIn(kernels[key], text)

    def test_each_name_disables_its_own_feature(self):
        before = self.usable()["kernels"]
        self.assertEqual(self.usable("--disable", "int8-dot")["kernels"], before)
        for name in "matrix", "float16", "subgroups":
            self.assertTrue(self.usable("--disable", name)["kernels"][f"why_no_{name}"])

    def test_a_device_is_chosen_by_index_or_name(self):
        device = self.usable()
        for choice in device["index"], device["name"][1:].swapcase():
            self.assertEqual(self.json("devices", "--device", choice)["devices"], [device])
        self.refused("no-such-card", "devices", "--device", "no-such-card")
