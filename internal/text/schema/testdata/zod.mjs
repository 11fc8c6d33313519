// Writes what zod emits, with zod's own verdicts on some values. It needs `npm install zod`.
//
//     node testdata/zod.mjs > testdata/zod.jsonl
import { z } from "zod";

const tree = z.object({
  name: z.string().min(1),
  get children() {
    return z.array(tree).max(2);
  },
});
const id = "123e4567-e89b-42d3-a456-426614174000";

const cases = [
  [z.email(), ["jo.b@mail.example", "jo..b@mail.example", "jo@mail", ""]],
  [z.email().max(12), ["a@b.example", "abc@b.example"]],
  [z.url().min(12), ["https://shop.example/a?b=c%20d#e", "http://a.b", "no address here"]],
  [z.uuid(), [id, id.toUpperCase().slice(1), "123e4567-e89b-02d3-a456-426614174000"]],
  [z.iso.date(), ["2024-02-29", "2023-02-29"]],
  [z.iso.datetime(), ["2025-03-07T23:59:00Z", "2025-03-07T23:59:00+01:00"]],
  [z.iso.time(), ["23:59", "23:59:07.25", "24:00"]],
  [z.ipv4(), ["10.0.255.1", "10.0.256.1", "01.2.3.4"]],
  [z.ipv6(), ["::1", "2001:db8::8a2e:370:7334", "1::2::3"]],
  [z.cidrv4(), ["10.0.0.0/8", "10.0.0.0/33"]],
  [z.base64(), ["", "aGk=", "aGk"]],
  [z.nanoid(), ["V1StGXR8_Z5jdHi6B-myT", "short"]],
  [z.string().startsWith("a.").endsWith("z").includes("m").max(6), ["a.mz", "a.z", "abmz", "a.mmmmz"]],
  [z.string().regex(/^\p{Lu}\p{Ll}+$/u), ["\u00c9mile", "\u00e9mile", "E"]],
  [z.string().lowercase().length(3), ["a-b", "aBc", "ab"]],
  [z.templateLiteral([z.int(), z.enum(["px", "em"])]), ["12px", "-1em", "px", "1.5px"]],
  [z.int(), [9007199254740991, -9007199254740991, 9007199254740992, 0.5]],
  [z.uint32(), [4294967295, 4294967296, -1]],
  [z.number().gt(0).lte(1), [1, 0.25, 0, 1.5]],
  [z.record(z.string(), z.boolean()), [{}, { a: true, "": false }, { a: 1 }]],
  [z.record(z.string().regex(/^[a-z]+$/).max(3), z.null()), [{ ab: null }, { A: null }, { abcd: null }]],
  [z.record(z.enum(["s", "m"]), z.int()), [{ m: 1, s: 2 }, { s: 1 }, { s: 1, m: 2, l: 3 }]],
  [z.partialRecord(z.enum(["s", "m"]), z.int()), [{ m: 1 }, {}, { l: 3 }]],
  [z.tuple([z.string(), z.int()]), [["a", 1], [1, "a"], ["a", 1, 2], ["a"]]],
  [z.tuple([z.string()], z.boolean()), [["a"], ["a", true, false], ["a", 1]]],
  [
    z.discriminatedUnion("ok", [z.object({ ok: z.literal(true), n: z.int() }), z.object({ ok: z.literal(false), why: z.string() })]),
    [{ ok: true, n: 1 }, { ok: false, why: "" }, { ok: true, why: "" }],
  ],
  [z.xor([z.string(), z.int(), z.array(z.int())]), ["a", 1, [1], null]],
  [z.intersection(z.looseObject({ a: z.int() }), z.looseObject({ b: z.null() })), [{ a: 1, b: null }, { a: 1 }]],
  [z.object({ a: z.enum(["x", "y"]).nullable(), b: z.never().optional() }), [{ a: null }, { a: "z" }, { a: "x", b: 1 }]],
  [tree, [{ name: "a", children: [{ name: "b", children: [] }] }, { name: "a", children: [{ name: "", children: [] }] }]],
];

for (const [type, values] of cases) {
  const texts = (verdict) => values.filter((v) => type.safeParse(v).success === verdict).map((v) => JSON.stringify(v));
  const body = (schema) => JSON.stringify({ ...schema, $schema: "" });
  const latest = z.toJSONSchema(type);
  const draft7 = z.toJSONSchema(type, { target: "draft-7" });
  for (const schema of body(latest) === body(draft7) ? [latest] : [latest, draft7]) {
    console.log(JSON.stringify({ schema, valid: texts(true), invalid: texts(false) }));
  }
}
