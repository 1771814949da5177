//! The operations on logins and accounts.

use rollcall_transport::nacos::http::Access::{AdminAccount, AnyAccount, Open};
use rollcall_transport::nacos::http::Operation;
use rollcall_transport::operations;

use super::{Logins, accounts};

/// See [`operations!`] for how to read a row.
pub(crate) static OPERATIONS: &[Operation<Logins>] = operations! {
    Clients {
        accounts::log_in [logins], Open =>
            POST V1 "/v1/auth/login", POST V1 "/v1/auth/users/login", POST V3 "/v3/auth/user/login";
    }

    Operators {
        accounts::create_admin, Open =>
            POST V1 "/v1/auth/users/admin", POST V3 "/v3/auth/user/admin";
        accounts::create_user, AdminAccount => POST V1 "/v1/auth/users", POST V3 "/v3/auth/user";
        accounts::set_password [logins], AnyAccount =>
            PUT V1 "/v1/auth/users", PUT V3 "/v3/auth/user";
        accounts::delete_user, AdminAccount =>
            DELETE V1 "/v1/auth/users", DELETE V3 "/v3/auth/user";
        accounts::list_users, AdminAccount => GET V1 "/v1/auth/users", GET V3 "/v3/auth/user/list";
        accounts::search_users, AdminAccount =>
            GET V1 "/v1/auth/users/search", GET V3 "/v3/auth/user/search";
        accounts::add_role, AdminAccount => POST V1 "/v1/auth/roles", POST V3 "/v3/auth/role";
        accounts::delete_role, AdminAccount =>
            DELETE V1 "/v1/auth/roles", DELETE V3 "/v3/auth/role";
        accounts::list_roles, AdminAccount => GET V1 "/v1/auth/roles", GET V3 "/v3/auth/role/list";
        accounts::search_roles, AdminAccount =>
            GET V1 "/v1/auth/roles/search", GET V3 "/v3/auth/role/search";
        accounts::add_permission, AdminAccount =>
            POST V1 "/v1/auth/permissions", POST V3 "/v3/auth/permission";
        accounts::delete_permission, AdminAccount =>
            DELETE V1 "/v1/auth/permissions", DELETE V3 "/v3/auth/permission";
        accounts::list_permissions, AdminAccount =>
            GET V1 "/v1/auth/permissions", GET V3 "/v3/auth/permission/list",
            GET V3 "/v3/auth/permission";
    }
};
