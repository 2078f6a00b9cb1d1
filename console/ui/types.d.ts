// The API's types, for the type checker alone. `.ci/console` generates `schema.d.ts` from the
// OpenAPI description, so a change to the API that breaks the UI fails the check.
import type { components, paths } from "./schema.js";

type Body<T> = T extends { content: { "application/json": infer Value } } ? Value : never;
type Below<Path> = Path extends `/api/${infer Rest}` ? Rest : never;
type With<Method extends string> = Below<
  { [P in keyof paths]: paths[P] extends Record<Method, object> ? P : never }[keyof paths]
>;

declare global {
  type Api = components["schemas"];
  type Readable = With<"get">;
  type Writable = With<"post">;
  type Asked<P extends Readable> = paths[`/api/${P}`]["get"]["parameters"]["query"];
  type Got<P extends Readable> = Body<paths[`/api/${P}`]["get"]["responses"][200]>;
  type Sent<P extends Writable> = Body<paths[`/api/${P}`]["post"]["requestBody"]>;
  type Answered<P extends Writable> = Body<paths[`/api/${P}`]["post"]["responses"][200]>;

  /** Text is always shown as text. What is false or missing is left out. */
  type Child = Node | string | number | false | null | undefined | Child[];
  type Fields = Record<string, string | number | boolean | string[] | null | undefined>;
  /** Names one run, and perhaps a point in its past. */
  type Which = { id: string; key?: number; as_of?: number };

  /** A page as it stands now. */
  interface View {
    title: string;
    content: Child;
    /** The run whose next event makes this out of date. */
    follow?: { id: string; key: number; from: number } | false;
    /** Milliseconds until it is drawn again regardless. */
    lifetime?: number;
  }

  type Page = (query: URLSearchParams, hasPipelines: boolean) => Promise<View>;

  /** The page at the present address. */
  interface Source {
    draw(): Promise<View>;
    /** Whether any run's change of status makes it out of date. */
    followsAll: boolean;
  }

  interface JSON {
    rawJSON?(text: string): unknown;
  }
}
